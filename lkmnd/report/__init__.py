"""Tables and figures, and the pages made of them."""
