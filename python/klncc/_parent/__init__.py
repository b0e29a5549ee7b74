"""From a sample and its parent cohort to a study that borrows from that cohort."""
