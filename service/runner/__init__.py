"""The process that holds Ray and runs every job's trials on Tune."""
