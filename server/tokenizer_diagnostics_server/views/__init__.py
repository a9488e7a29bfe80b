"""What the command prints: a screen with commands to paste, or plain text for a pipe."""
