"""A differential campaign: Martlet proves random problems, and independent references judge its bounds."""
