"""Reports as text, figures and pages."""
