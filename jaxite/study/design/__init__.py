"""What the data say of the design: assignment, the schedule of visits, and which values count."""
