"""Algorithm 1 of Žikelić, Lechner, Chatterjee and Henzinger, "Learning Stabilizing Policies in Stochastic
Control Systems". Its test proves nothing here: only the kernel does."""
