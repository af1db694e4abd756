"""What a person sees: progress, the summary and the plot."""
