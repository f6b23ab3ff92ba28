"""Timelines, memory lifetimes and memory plan checks for Ascend NPUs, without CANN."""
