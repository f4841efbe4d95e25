"""One codec a protocol. Codecs expose typed locations, and never name a fault."""
