"""The report: its fields, its verdict, and the forms that it is shown and saved in."""
