"""The `etude` command: arguments in, library call, output."""
