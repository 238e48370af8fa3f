"""The direct back end: programming registers, and putting them back."""
