"""Three protocols that test grounding: grid localisation, sequential grounding and selective evaluation."""
