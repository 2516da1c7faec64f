"""Serving, and the keys that callers need."""

from typing import Annotated

import typer

from befit.cli.shared import app, open_engine


@app.command()
def serve(
    context: typer.Context,
    host: Annotated[str, typer.Option(help="0.0.0.0 lets other machines in.")] = "127.0.0.1",
    port: int = 8000,
) -> None:
    """Run the HTTP API and the regular jobs."""
    import uvicorn

    from befit.server.app import create_app

    uvicorn.run(create_app(open_engine(context, create=True)), host=host, port=port)
