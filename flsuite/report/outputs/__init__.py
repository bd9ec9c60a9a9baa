"""The page, the terminal's answer, and the CSV and LaTeX files."""
