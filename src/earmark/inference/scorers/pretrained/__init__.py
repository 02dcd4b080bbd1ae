"""Detection without training: a pretrained classifier gives the label, and salience the times."""
