"""A store on a lab's database, for tests that write to the record as no public method does."""

from contextlib import contextmanager

from retinue.settings import Settings


@contextmanager
def open_store(lab):
    settings = Settings(lab.project, lab.env)
    store = settings.new_store()
    lab.call(settings.open(store))
    try:
        yield store
    finally:
        lab.call(store.db.close())
