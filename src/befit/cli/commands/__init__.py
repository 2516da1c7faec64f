"""One module for each area. Importing one adds its commands."""
