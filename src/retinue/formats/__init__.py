"""Reads the files that offices have: images, PDFs, workbooks and Word documents. Each goes through a library.

A file that cannot be read raises `ToolError`, with the cause and the fix. The libraries are imported at first use.
"""
