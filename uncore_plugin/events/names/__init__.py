"""The catalogues of event names: libpfm's and Intel's."""
