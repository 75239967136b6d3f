"""What every other package uses: errors, events, text, files, tables, processes and threads."""
