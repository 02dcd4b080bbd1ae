"""The pretrained network that ships with earmark. MODEL_CARD.md describes it."""
