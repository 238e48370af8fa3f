"""The helper process behind the Score-P plugin in `scorep_glue/`.

Private: only the names in `uncore_plugin.__all__` are kept from release to release.
"""
