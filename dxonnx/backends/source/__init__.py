"""Models in their own framework, and any model in another interpreter."""
