"""The lab over HTTP. Pages only read; all that they change, they change through the JSON API."""
