"""The public result classes, which are thin views of the layers below."""
