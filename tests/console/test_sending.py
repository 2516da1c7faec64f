from mailing import by_smtp, mail_server, mailed, readers


def test_the_route_and_the_button_send_a_message_of_unknown_fate_again(console):
    engine, admin = console.engine, console.api.key("admin")
    page, button = "/console/campaigns/news/sending", "/console/campaigns/news/resend"
    with mail_server() as inbox:
        inbox.at_data = lambda _, server: server.transport.abort()
        by_smtp(engine, inbox.port)
        mailed(engine).launch(readers(1), send="one")
        assert engine.deliver().unknown == 1

        again = console.api.post("/v1/campaigns/news/resend", json={"send": "one"}, headers=admin)
        assert (again.json(), engine.deliver().unknown) == ({"queued": 1}, 1)

        console.post(button, console.get(page).forms[button])
        inbox.at_data = lambda *_: None
        assert engine.deliver().sent == 1
    assert button not in console.get(page).forms
