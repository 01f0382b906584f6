"""Turn a title into a name for a URL."""


def slugify(title):
    return title.replace(" ", "-")
