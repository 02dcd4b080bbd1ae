"""Out-of-vocabulary (OOV) word detection. Weinshall et al. 2008, section 3.1.

The unconstrained recognizer is a CTC acoustic model with greedy decoding. The constrained
recognizer is the same model, decoded with a lexicon and a language model. The paper calls them weak
and strong. They disagree on OOV words.
"""
