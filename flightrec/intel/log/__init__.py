"""Reads the batch log of docs/reference/intel-log-format.md, and converts it as a stream.

blocks --> attribution (with replay, spans and selection) --> nesting --> as_text, as_json, as_xml
"""
