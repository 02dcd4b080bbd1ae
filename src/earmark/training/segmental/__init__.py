"""mi-SVM and BP-MIL of Kumar and Raj 2016, on the segment features F and M."""
