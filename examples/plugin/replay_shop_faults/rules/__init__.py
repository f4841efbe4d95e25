"""The rule files beside this one are the pack `shop`."""
