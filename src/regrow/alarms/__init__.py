"""From votes to an answer that an alarm can rest on: margins, calibrated confidence and sensor health."""
