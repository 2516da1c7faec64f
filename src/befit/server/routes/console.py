"""The browser console, whose pages are in `befit.server.console`."""

from befit.server.console.pages import (
    campaigns,
    editor,
    entry,
    files,
    people,
    personas,
    sending,
    settings,
)

entry_pages, editor_pages, upload_pages = entry.router, editor.router, files.router
campaign_pages, campaign_actions = campaigns.router, campaigns.admin
sending_pages, sending_actions = sending.router, sending.admin
people_pages, people_actions = people.router, people.admin
persona_pages, persona_actions = personas.router, personas.admin
settings_pages, account_pages = settings.router, settings.own
