"""The results as JSON, text and CSV, and their wording."""
