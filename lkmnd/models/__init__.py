"""The LensKit components, one package for each family, and the registry that names them."""
