"""Reducing and splitting sparse tensors."""
