import re

from serving import NO_KEY

from befit.server.api import OPEN, SIGN_IN
from befit.server.app import routers
from befit.server.keys import SCOPES

# Whatever needs no key is listed here on purpose, by the start of its path.
WITHOUT_KEY = {
    "/healthz": OPEN,
}

ROUTES = [route for router in routers() for route in router.routes]


def calls():
    for route in ROUTES:
        for method in route.methods if route.access in SCOPES else ():
            yield route.access, method, re.sub(r"{.*?}", "1", route.path)


def test_only_the_listed_routes_need_no_key():
    for route in ROUTES:
        listed = [access for start, access in WITHOUT_KEY.items() if route.path.startswith(start)]
        assert route.access in (listed or SCOPES), route.path
        assert route.access != SIGN_IN or route.dependencies, route.path


def test_each_route_refuses_a_missing_wrong_or_under_scoped_key(api):
    held = {scope: api.key(scope) for scope in ("decide", "track")}
    for needed, method, path in calls():
        refused = [(NO_KEY, 401), ({"Authorization": "Bearer befit_secret_0"}, 401)]
        refused += [(key, 403) for scope, key in held.items() if scope != needed]
        for headers, status in refused:
            answer = api.request(method, path, headers=headers, json={})
            assert answer.status_code == status, (method, path)
