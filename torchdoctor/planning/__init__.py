"""From changes to one plan of steps for the user's own tools. Everything here is pure.

changes -> goal.py -> operations -> installers/ -> the steps of a Plan
"""
