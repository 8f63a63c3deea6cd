"""What models share to learn: epochs, parallel SGD, positives, rating scales, attributes."""
