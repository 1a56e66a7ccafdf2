"""Reads the batch log of docs/intel-log-format.md, and converts it as a stream.

blocks --> attribution (with replay, spans and selection) --> nesting --> as_text, as_json, as_xml
"""
