"""What users declare: experiments, their splits and derive rules, and the folder they live in."""
