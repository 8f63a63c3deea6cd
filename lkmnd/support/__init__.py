"""What every package uses: settings, plug-ins and the limits of the machine."""
