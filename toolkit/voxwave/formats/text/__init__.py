"""Tables in text: CSV, TSV and columns between spaces."""
