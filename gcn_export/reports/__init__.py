"""A report as text, Markdown, JUnit XML or HTML. In each, names from users' files stay text."""
