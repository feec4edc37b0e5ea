"""Making a revision from the documents, and proving that it enforces what they say."""
