"""The paper's study: Tables I to VIII and Figs. 2 to 4, on any dataset."""
