"""Users' own scorers. Each joins the graph as one step that fits and one that scores."""
