"""The pages on which people sign the CLA, and companies keep their lists."""
