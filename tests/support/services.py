"""The only access to an app's internals. Tests use it through the `services` and `app_db` fixtures where they can."""


def get_services(app):
    return app.services


def get_db(app):
    return get_services(app).db
