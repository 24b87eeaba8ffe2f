"""An OpenHands agent server's conversations: files to records, records to facts."""
