"""One module for each area. Every router in one, made with `api.routes`, joins the server."""
