"""Topic models: a user is a mixture of topics, and a topic a distribution over items."""
