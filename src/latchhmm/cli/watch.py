"""Not written yet."""


def configure(parser):
    pass


def run(args):
    raise NotImplementedError
